# What curation finds: encounters, sides and duplicates.

# Encounters
date_order_matters: >-
  {{ place }}: date is {{ text | quoted }}, which may have the day or the month first, and the two give different
  encounters. Write it as YYYY-MM-DD.
date_order_unclear: Dates such as {{ text | quoted }} may have the day or the month first. Both give the same encounters.
dates_without_day: "Not used, because they give no day: {{ count(rows | length, 'date') }}."
encounters_inferred: >-
  {% set evidence = "their dates" if not rows else "how they look" if rows | length == total else "their dates and looks" %}
  {%- if encounters == total %}No two photos seem to be of one encounter, judging by {{ evidence }}.
  {%- else %}Encounters are inferred from {{ evidence }}: {{ count(total, "photo") }} fall into
  {{ encounters | thousands }}.{% endif %}
  {%- if rows and not masked %} Once the photos have masks, their colours and poses will be used too.{% endif %}
  {%- if rows and encounters < total %} That is a guess for the {{ photos }} with no date. Give a `date` or an
  `encounter` if you can.{% endif %}
cameras_inferred: >-
  These photos seem to come from fixed cameras. Visits were told apart by their light and the animal's pose, and each
  view of an animal counts as a site.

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
  {% if renamed %}Probably copies of a photo that has another identity, so one of the two labels is wrong:
  {%- else %}Copies of an earlier photo, which do not count as its match, and count as of its encounter and site:{% endif %}
  {{ first_few(places) }}.
