# What is said around a build of the book, a run of one chapter, a rehearsal, and a folder of results.
forecast: |-
  From nothing, {{ work }} takes roughly {{ minutes }} to {{ 2 * minutes }} minutes on {{ count(cores, "core") }}. That includes making {{ count(masks, "mask") }}. Large models take longer.
  Work that is already in the cache is not done again. If you stop it, the same command goes on from there.
beside_the_record: >-
  {% if not values %}Nothing could be compared with the record of the {{ record.study }}, which has other models or methods.
  {% else %}Beside the record of the {{ record.study }}: {{ "miss" if misses else "match" }}.
  {{ (values - misses | length) | thousands }} of {{ count(values, "value") }} match, which means that words and counts are equal, and other
  numbers within {{ tolerance }}, or within {{ tolerance | percent }} if they are over 1.{% endif %}
  {%- if misses %} The first miss is {{ misses[0].quantity }}{% if misses[0].model %} of {{ misses[0].model }}{% endif %}:
  {{ misses[0].recorded }} in the record, and {{ misses[0].recomputed }} now. recorded.csv marks them all. The record was made by `{{ record.command }}`.{% endif %}
before_publishing: >-
  The book shows your photos, and a landmark in one can give away a place. If the species is poached, look through them before
  you share it. Sites and telling file names have numbers in it, which book/chapters/page-names.csv explains. Keep that private.
places_hidden: >-
  Sites, and the names of files that could give away a place, are shown as numbers such as #12. `page-names.csv` explains them.
  Keep it private, like the other CSV files and the settings. For the real names, add `--show-places`.
files_set_aside: "Moved to {{ folder }}, in case you have edited them: {{ first_few(names, 5) }}."
rehearsal_times: >-
  These times are for {{ tried | thousands }} of the {{ count(total, "photo") }}. They include downloading and loading each network,
  so they do not say how long a whole run takes.
rehearsal_disk: >-
  For all the photos, the audit needs about {{ needed }} in the cache, whose disk has {{ free }} free. JAGUAR_CACHE moves the cache.

# Why a study is not expected to match the paper's values.
context_other_study: The paper's values are context, not a target, because this study is not the paper's.
context_simulated: The paper's values are context, not a target, because the photos are simulated.
context_other_labels: >-
  The paper's values are context, not a target, because the labels do not give {{ labelled | thousands }} photos of {{ identities }}
  identities.
context_excluded: The paper's values are context, not a target, because over {{ share | percent }} of the photos are excluded.
context_local_weights: The paper's values are context, not a target, because some weights come from local folders.
