# What is found in reading the photos and their masks. A fault's sentence follows its file and row.

# Faults
bad_file: "{{ why }}"
box_outside: >-
  bbox lies outside the photo, wholly or mostly. The photo is {{ size | join(" x ") }} when upright. Write it in pixels
  as [x, y, width, height].
mask_not_at_stored_size: the mask cannot be read at the stored size, {{ size | join(" x ") }}. Correct it.
unusable_mask: >-
  {% if segmenter %}the mask that {{ segmenter }} made of {{ photo }}
  {%- elif mask is none %}the alpha of {{ photo }}
  {%- else %}{{ ("the mask " ~ mask) | trim }}{% endif %}
  {% if full %}is full: it leaves no background
  {%- else %}{{ "covers only a few pixels" if animal else "is empty" }}{{ " inside bbox" if boxed }}{% endif %}.
  Correct it (see `jaguar masks`), or leave the photo out.
too_few_photos: >-
  has {{ count(number, "labelled photo") }} of {{ count(animals, "identity", "identities") }}. Retrieval needs at least
  two identities, and two photos of one of them.
too_few_left: >-
  {{ "without the faulty photos, it " if skipping }}{{ shortage }}
  {% if undetected %}Left out, because no animal was found: {{ count(undetected | length, "photo") }}
  ({{ first_few(undetected, 5) }}). --keep-undetected masks the middle of each.{% endif %}
skipped: "{{ place }}: {{ why }}"
contradicts: contradicts {{ place }}.
photos_skipped: "Skipped as faulty, as was asked: {{ count(number, 'photo') }}."

# Boxes and crops
drawn_on_upright: >-
  EXIF turns {{ photos }} upright. Their {{ called }} are taken to be drawn on the upright photos. If masks.html shows
  them off the animals, add --drawn-on stored.
boxes_clipped: "Cut off at the photo's edge, which they reach past: {{ count(rows | length, 'box', 'boxes') }}."
cropped_to_animal: "Cropped to a small mask and the scene near it: {{ photos }}."
detections_used: >-
  {% if rows %}{{ file }} gives an animal's box for {{ boxed | thousands }} of the {{ photos }} that have no mask and no
  bbox.{% else %}{{ file }} is not used, since every photo has a mask or a bbox.{% endif %}
undetected: >-
  Left out, because no animal was found: {{ photos }} ({{ first_few(names, 5) }}). To bring one back, give its `bbox`
  or paint its mask. --keep-undetected masks the middle of each.
labels_only: The folder holds the labels and none of their photos, so the photos can only be counted.

# Banners
banner_cropped: >-
  A camera's banner was cropped from the {{ edge }} of {{ count(number, "photo") }} (up to {{ share | percent }} of the
  height).
banner_left: >-
  There seems to be a camera's banner
  {% for edge, (number, share) in edges.items() %}at the {{ edge }} of {{ count(number, "photo") }} (up to
  {{ share | percent }} of the height){{ "." if loop.last else ", and " }}{% endfor %}
  A model can read the place and the date from it, which can raise BG/FG.
  Add --banner-{{ edges | join(" auto --banner-") }} auto, or `banner_{{ edges | join(": auto` and `banner_") }}: auto`
  in a study.
