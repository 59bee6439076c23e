# What curation finds: encounters, sides, duplicates and splits.

# Encounters
date_order_matters: >-
  {{ place }}: date is {{ text | quoted }}, which may have the day or the month first, and the two give different
  encounters. Write it as YYYY-MM-DD.
date_order_unclear: Dates such as {{ text | quoted }} may have the day or the month first. Both give the same encounters.
dates_without_day: "Not used, because they give no day: {{ count(rows | length, 'date') }}."
encounters_inferred: >-
  {% if encounters == total %}No two photos seem to be of one encounter, judging by {{ listed(evidence) }}.
  {%- else %}Encounters are inferred from {{ listed(evidence) }}: {{ count(total, "photo") }} fall into
  {{ encounters | thousands }}.{% endif %}
  {%- if rows and not masked %} Once the photos have masks, their colours will be used too.{% endif %}
  {%- if rows and encounters < total %} That is a guess for the {{ photos }} with no date. It often takes one long
  encounter for several, which raises the mAP across encounters. Give a `date` or an `encounter` if you can.{% endif %}

# Sides and masks
sides_inferred: >-
  The sides of {{ photos }} are model-labelled: {{ network }} judged which way they face.
  {% if unsure %}It was not sure of {{ count(unsure, "photo") }}, whose side stays unknown.{% endif %}
sides_swapped: >-
  The given sides seem to be swapped: `left` should mean the animal's own left flank, which shows when it faces left.
  They are used as given, and inferred ones follow.
sides_contradicted: >-
  The picture seems to contradict the given side in {{ photos }}: {{ first_few(names) }}. The given side is used.
sides_unrelated: No sides are inferred, since the pictures contradict so many of the given ones.
no_facing_direction: "No sides are inferred: the model cannot tell which way the animals face in these photos."
sides_need_network: >-
  {{ "The given sides are not checked" if given else "No sides are inferred" }}, since that needs {{ network }}.
  {{ why }} To do without, set `infer_sides: false`.
mask_check_needs_network: >-
  The masks are judged by their shape alone, since {{ network }} is missing. {{ why }} To do without, set
  `check_masks: false`.

# Duplicates
one_photo_two_animals: >-
  the photo and mask are those of {{ place }}, but the identity is {{ here | quoted }} here and {{ there | quoted }}
  there. Leave the wrong one out. {{ "If it shows both, give each a bbox." if has_boxes }}
copies: >-
  {% if differs %}Probably copies of a photo that has another {{ differs }}, so a label or date is wrong:
  {%- else %}Copies of an earlier photo, which always match it and raise every mAP:{% endif %} {{ first_few(places) }}.
  {% if moved and not differs %}For {{ count(moved, "copy", "copies") }}, the original's encounter and site are used
  instead.{% endif %}

# Leaks
encounter_leak: >-
  The split is leaky: its parts share {{ count(encounters | length, "encounter") }} with
  {% if one_animal %}the same animal, which a model can then match by its background
  {%- else %}different animals in one scene, which training then has seen{% endif %} ({{ first_few(encounters, 3) }}).
duplicate_leak: >-
  The split is leaky: it divides {{ count(examples | length, "group") }} of near-duplicates
  ({{ first_few(examples, 3) }}).
split_by_photos: "This split is leaky: photos of one burst can be in both the training and test sets."
split_checked: >-
  Photos in each part of the split:
  {% for part, size in sizes.items() %}{{ size | thousands }} in {{ part }}{{ "." if loop.last else ", " }}{% endfor %}
  {%- if not leaky %} No encounter and no near-duplicate photo is in two of its parts.{% endif %}
  {%- if rows %} The encounter of {{ photos }} is not known, so a burst may be in two parts unseen.{% endif %}

# The split for training
split_given: >-
  The manifest gives the split. Of its test photos, {{ rows | length | thousands }} show an identity of the training set.
  {% if without_encounters %}Without encounters, it is not known whether a burst is in both the training and test
  sets.{% endif %}
split_drawn: >-
  The test set is {{ "single" if unit == "photos" else "whole" }} {{ unit }}, drawn at random.
  {%- if inferred %} The encounters are inferred, so one that was not found may be in the training and test sets.{% endif %}
  {%- if rows %} Not used, because their encounter is not known: {{ photos }}.{% endif %}
validation_photos: >-
  {% if given %}The manifest gives the validation photos.
  {%- else %}The validation photos are {{ "single" if unit == "photos" else "whole" }} {{ unit }} from the training
  set.{% endif %}
split_sizes: >-
  {% for number, animals in sizes -%}
  {{ loop.cycle("The training set has", ", the validation set", ", and the test set") }}
  {{ count(number, "photo") }} of {{ count(animals, "identity", "identities") }}{% endfor %}.

# `jaguar split`
own_split_ignored: The manifest's own `split` is not used.
split_part: >-
  {{ part }}: {{ photos }} ({{ share | percent }}) of {{ count(animals, "animal") }}.
  {% if missed %}That is the nearest found to {{ missed | percent }}, since the photos of one {{ by }} or encounter stay
  together.{% endif %}
only_in_test: "Only in the test set, with no photo to train on: {{ count(animals, 'animal') }}."
test_animals: >-
  Test animals with two encounters or more, which an audit can match without bursts: {{ animals | thousands }}.
  {% if animals < 5 %}A verdict needs five. To get more, raise --test{{ " or use --by identity" if by != "identity" }}.
  {%- endif %}
in_no_part: >-
  Left with an empty `split`, because their {{ by }} is not known
  {{- " or they belong with a photo from an earlier part" if by == "date" }}: {{ photos }}.
split_by_guessed_encounters: Not all the encounters are given, so one that was not found may be in two parts.
