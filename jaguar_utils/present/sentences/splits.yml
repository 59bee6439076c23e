# What is found in splitting the photos, and in checking a split.

# Leaks
encounter_leak: >-
  The split is leaky: its parts share {{ count(encounters | length, "encounter") }} with
  {% if one_animal %}the same animal, which a model can then match by its background
  {%- else %}different animals in one scene, which training then has seen{% endif %} ({{ first_few(encounters, 3) }}).
duplicate_leak: >-
  The split is leaky: it divides {{ count(examples | length, "group") }} of near-duplicates
  ({{ first_few(examples, 3) }}).
occasion_leak: >-
  The split is leaky: it divides {{ count(examples | length, "group") }} of photos that were taken at one place and time,
  so training sees those scenes ({{ first_few(examples, 3) }}).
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
empty_split_unused: "Neither trained nor tested on, because their `split` is empty: {{ photos }}."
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
training_summary: >-
  {{ {"head": "A head on frozen", "last": "The end of", "all": "All of"}[run.tune] }} {{ run.backbone }} is trained for
  {{ run.epochs }} epochs, on
  {{ {"foreground": "cut-outs", "full": "whole photos", "swapped": "swapped scenes", "mixed": "cut-outs and swapped scenes"}[run.shown] }}.
  {%- if run.depth %} Only its first {{ run.depth }} blocks are kept.{% endif %}
  {%- if run.size %} The pictures are {{ run.size[0] }} pixels high and {{ run.size[1] }} wide.{% endif %}
  {%- if run.discriminant %} The head is reduced to its linear discriminants if that validates better on new animals.{% endif %}
  {%- if method.mirror_classes %} A mirror image counts as another animal.{% endif %}
  {%- if method.rerank %} The model re-ranks its best matches by SIFT, which validation leaves out.{% endif %}

# `jaguar split`
own_split_ignored: The manifest's own `split` is not used.
split_part: >-
  {{ part }}: {{ photos }} ({{ share | percent }}) of {{ count(animals, "animal") }}.
  {% if missed %}That is the nearest found to {{ missed | percent }}, since the photos of one {{ by }} or encounter stay
  together.{% endif %}
only_in_test: "Only in the test set, with no photo to train on: {{ count(animals, 'animal') }}."
test_animals: >-
  Test animals with two encounters or more, which an audit can match without bursts: {{ animals | thousands }}.
  {% if animals < 5 %}A verdict needs five.
  {% if larger %}To get more, raise --test{{ " or use --by identity" if by_identity }}.
  {%- elif by_identity %}Too few animals have a third encounter to train on, so use --by identity with a large --test.
  {%- else %}No split can give that, with {{ count(seen_twice, "such animal") }} in all. Add photos from other days.
  {%- endif %}{% endif %}
in_no_part: >-
  Left with an empty `split`, because their {{ by }} is not known
  {{- " or they belong with a photo from an earlier part" if by == "date" }}: {{ photos }}. Training and audits leave
  them out.
split_by_guessed_encounters: Not all the encounters are given, so one that was not found may be in two parts.
