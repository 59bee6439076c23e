# What is found in reading a manifest. A fault's sentence follows its file and row.

# Formats
read_as_wildbook: It is read as Wildbook's sheet. A row's photos are of one encounter, which other rows may join.
read_as_camtrap_dp: >-
  It is read as Camtrap DP, with `individualID` as the identity.
  {%- if unclear %} Left out, because several animals are present and no box says which is which:
  {{ count(unclear, "photo") }}.{% endif %}
  {%- if unidentified > 0 %} Left out for having no identity: {{ count(unidentified, "photo") }}.{% endif %}
  {%- if online %} On the web, so looked for by name in the package's folder: {{ count(online, "photo") }}.{% endif %}
  {%- if lost %} Left out, because their `mediaID` is not among the media: {{ count(lost, "observation") }}.{% endif %}
camtrap_box: bboxX, bboxY, bboxWidth and bboxHeight must all be shares from 0 to 1.
coco_identities: >-
  {% if title == "category" %}{{ "Each" if told else "No annotation has an `identity` or a `name`, so each" }}
  category is read as one animal: {{ first_few(categories, 5) }}.
  {%- else %}The identities are the annotations' `{{ title }}`.
  {% if categories[1:] %}Annotations of several categories are all read: {{ first_few(categories, 5) }}.{% endif %}
  {%- endif %}
coco_body_parts: "Left out, as parts of an animal that has its own box: {{ first_few(categories) }}."
coco_export_dates: >-
  `date_captured` is not read: most animals follow each other within minutes, as in an export. If it is right, add
  --columns date=date_captured.
coco_unannotated: "Left out for having no annotation: {{ count(number, 'image') }}."
coco_no_image: its image_id is not among the images. Add the image, or delete the annotation.
kaggle_test_photos: >-
  {% if number %}Left out for having no identity: the competition's {{ count(number, "test photo") }}.
  {%- else %}The competition's test photos were not found.{% endif %}
identities_from_folders: "Each subfolder is read as one animal: {{ first_few(animals, 5) }}."
identities_from_tags: The identities are the photos' keywords under `{{ title }}`.
files_ignored: >-
  Ignored, because they are not photos in a format that is read: {{ count(number, "file") }}
  ({{ first_few(kinds | map("reverse") | map("join", " ")) }}).
results_ignored: "The folders of these files hold results and not photos, so they are ignored: {{ first_few(markers) }}."
tables_ignored: "Not read: {{ first_few(tables) }}. To use a table, give it in place of the folder."
source_note: "{{ text }}"
source_copies: "Left out as exact copies of other photos in the source: {{ count(number, 'file') }}."

# Columns and cells
too_many_cells: has more cells than the header's {{ columns }} columns. Quote cells that hold a separator.
column_not_read: >-
  The column `{{ title }}` is not read as the {{ name }}{{ ", which must be x and y in pixels" if name == "keypoints" }}:
  row {{ rows[0] }} says {{ cell | quoted }}.
no_viewpoint: "Read with no side, because it is given as {{ first_few(cells | map('quoted'), 3) }}: {{ photos }}."
columns_renamed: >-
  Columns that were read by another name:
  {% for title, name in renamed.items() %}`{{ title }}` as {{ name }}{{ "." if loop.last else ", " }}{% endfor %}
columns_unused: >-
  Columns that were not read: {{ unused | join(", ") }}. To read one, add --columns and, for example,
  site={{ unused[0] }}. The known ones are {{ known | join(", ") }}.
column_in_doubt: >-
  {% set what = {"side": "the flank", "bbox": "the animal's box", "mask": "the animal's outline or box",
  "encounter": "which photos are of one encounter"}[name] -%}
  {{ "The files beside the photos seem" if title == "sidecar" else "`" ~ title ~ "` seems" }} to give {{ what }}.
  If so, add --columns {{ name }}={{ title }}. If not, add --columns {{ name }}=none.
boxes_of_other_photos: >-
  {{ number | thousands }} of its {{ total | thousands }} boxes reach past their photos, as in {{ place }}. They were
  probably drawn before the photos were cropped or made smaller. To go on without the boxes, add --columns bbox=none.
  If they do belong to these photos, add --drawn-on upright.
bad_cell: "{{ why }}"
two_spellings: >-
  {{ column }} is {{ here | quoted }} here and {{ usual | quoted }} in {{ place }}. Use one spelling, or clearly
  different names.
no_identity: >-
  Left out for having no identity: {{ photos }}{% if labels %} ({{ first_few(labels | map("quoted"), 5) }}){% endif %}.
doubtful_identities: >-
  {% set labels = doubts | map("replace", ",", "") | join(",") -%}
  {% for name, why in doubts.items() %}{{ name | quoted }}
  {% if why == "common" %}is on {{ count(sizes[name], "photo") }}, and no other label on more than
  {{ (sizes.values() | sort)[-2] | thousands }}.
  {%- elif why == "parent" %}has other keywords under it, so it may be a group and not an animal.
  {%- elif why == "joined" %}is made from other animals' names.{% else %}looks like a number that stands for none.
  {%- endif %} {% endfor -%}
  If that means an unknown animal, or several, add --unidentified "{{ labels }}". If it is one animal, add
  --identified "{{ labels }}".
species_in_doubt: >-
  `{{ title }}` gives more than one species ({{ first_few(species | select, 3) }}) for
  {{ first_few(names | map("quoted"), 3) }}. If one name means a different animal in each species, add
  --columns species={{ title }}. If each name is one animal, add --columns species=none.
names_in_two_species: >-
  Read as a different animal in each species: {{ first_few(names | map("quoted"), 5) }}. If the species are only
  misspelt, add --columns species=none.
name_like_a_blank: >-
  {{ name | quoted }} is read as the name of one animal. If it means no identity, add --unidentified {{ name }}.
sites_from_names: >-
  The sites are the stations in the files' names ({{ first_few(stations, 3) }}). If they are not, add
  --columns site=none.
rectangles_are_boxes: "Read as boxes and not as masks, because they are rectangles: {{ count(rows | length, 'polygon') }}."

# Dates
dates_filled: The dates of {{ photos }} come from {{ source }}.
upload_times: >-
  The times in the files' names are not read: most animals follow each other within minutes and never return, as in
  an upload. If the times are right, give them in a manifest's `date` column.
unreadable_date: >-
  date is {{ text | quoted }}, which cannot be read. Check that this day exists, and write it as 2024-06-01 10:46:59.
  A study file can also set `infer_encounters: false`.
mixed_date_orders: >-
  {{ month_first }}: date has the month first, and {{ day_first }} the day. Write dates as 2024-06-01 10:46:59, or set
  `infer_encounters: false`.

# Files
found_by_name: >-
  No {{ column }} exists as written, so the files were found by name{% if typed != path %}: {{ typed }} is {{ path }}{% endif %}.
several_files: >-
  {{ column }} {{ typed | quoted }} fits several files, such as {{ paths[0] }} and {{ paths[1] }}. Write its folder too.
file_elsewhere: >-
  {{ column }} {{ typed | quoted }} cannot be read. There is {{ first_few(paths, 3) }}, but not in the folder of
  {{ animal | quoted }} or the one written. Write its whole path.

# The study's choice of rows
one_split: >-
  {{ "Only the" if used < total else "The" }} split {{ split | quoted }} is used: {{ used | thousands }} of
  {{ count(total, "row") }}.
photos_chosen: >-
  At most {{ most | thousands }} photos of each animal are used, chosen at random
  {%- if spread %}, spread over its {{ spread | join("s and ") | replace("side", "flank") }}s{% endif %}:
  {{ used | thousands }} of {{ count(total, "photo") }}.
excluded: "Excluded by the study: {{ count(names | length, 'photo') }}."
relabelled: >-
  The study gives {{ photos }} another identity than your files do.
  {% if new %}No other photo is labelled {{ listed(new | map("quoted")) }}, so check the spelling.{% endif %}
simulator_needs: "{{ column }} is empty, and the simulator needs it. Fill it in."
simulator_same_name: another row has this file name. Give each photo its own.
