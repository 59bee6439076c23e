# What an audit finds out about its photos and models. `setting` is a protocol's name, and where the encounters are from.

# The photos
simulated: These photos are simulated, so the results say nothing about real animals.
one_side: "Only the {{ side }} side is used: {{ used | thousands }} of {{ count(total, 'photo') }}."
masks_missing: "{{ segmenter }} will make the missing masks, for {{ photos }}."
masks_unchecked: "{{ count(rows | length, 'mask') }} came from {{ segmenter }}, and nobody has checked them."
masks_flagged: >-
  The mask {{ {
    "nearly full": "is nearly full",
    "probably inverted": "is probably inverted",
    "no animal detected": "may be wrong, because no animal was detected,",
    "unsure detection": "may be wrong, because the detector was unsure,",
    "several animals": "may be wrong, because there are several animals,",
    "does not fit the box": "does not fit the detector's box",
    "unlike the others": "is unlike the others",
  }[flag] }} in {{ photos }}, such as {{ example }}.
mask_summary: >-
  {% if rows %}{{ rows | length | thousands }} of {{ count(total, "mask") }} may be wrong, which blurs the results.
  {% endif %}{% if undetected %}{{ count(undetected, "photo") }} showed no animal to the detector, and had to be left out.
  {% endif %}See masks.html.
second_animals: >-
  A large second animal was detected in {{ rows | length | thousands }} of {{ count(total, "photo") }}, and smaller ones
  are not counted. Only one animal is cut out, so the other's coat stays in the scene. If the two are often photographed
  together, that raises the scene's score.
no_background: >-
  BG/FG cannot be measured: the background is blank in {{ rows | length | thousands }} of {{ count(total, "photo") }}.
  {% if kaggle %}The competition's second round erased the backgrounds. Use the files of the first round, jaguar-re-id.
  {%- else %}Use the photos as they were taken, with more background around the animal than `dilation` removes.{% endif %}
some_blank_backgrounds: The background is blank in {{ photos }}, which distorts BG/FG a little.

# The protocols
no_protocol: >-
  There are no results {{ protocol_name(*setting) | lower }}:
  {% if blank == total %}no photo's {{ column }} is given
  {%- else %}no animal has two different {{ column }}s
  {%- if blank %}, and the {{ column }} is blank in {{ blank | thousands }} of {{ count(total, "photo") }}{% endif %}{% endif %}.
no_match: >-
  {{ protocol_name(*setting) }}, {{ rows | length | thousands }} of {{ count(total, "photo") }} cannot be queries, as they
  have no possible match. {% if blank %}The {{ column }} is not known for {{ blank | thousands }} of them.{% endif %}
shared_groups: >-
  {{ protocol_name(*setting) }}, {{ number | thousands }} of {{ count(total, "query", "queries") }} share their
  {{ column }} with another animal, which lowers the background's mAP.
few_animals: >-
  {{ protocol_name(*setting) ~ ", only" if setting else "Only" }} {{ count(animals, "animal") }} can be matched, so
  {{ "there are no intervals" if animals == 1 else "treat the figures and their intervals as rough" }}.
no_sides: >-
  Same-flank and cross-flank mAP {{ "will depend on inferred sides, since" if pending else "cannot be measured:" }} no
  photo's side (left or right) is given.
no_flank_match: >-
  {{ protocol_name(*setting) }}, {{ flank }}-flank mAP cannot be measured: no animal shows
  {{ "the same side twice" if flank == "same" else "both sides" }}{% if column %} in different {{ column }}s{% endif %}.

# The labels
misspelt_name: >-
  {{ name | quoted }} has only one photo ({{ place }}), and its name is much like {{ usual | quoted }}. They are read as
  two animals. If they are one, correct the name.
one_flank_each: Here each identity is seen from one side only, so two identities may be the two flanks of one animal.
encounters_from_dates: The encounters were inferred from dates, so some bursts may remain.
encounters_from_appearance: >-
  The encounters were inferred from how the photos look. A missed burst raises the background's mAP, and a fixed camera
  that is taken for one encounter lowers it. So BG/FG may be too high or too low, beyond its interval.
results_use_inferred_sides: The results by flank use model-labelled sides for {{ photos }}.

# The models
study_note: "{{ text }}"
model_left_out: "{{ name }} is left out, as the study allows. {{ causes | join(' ') }}"
local_checkpoints: "These models come from local folders, so may not have the published weights: {{ models | join(', ') }}."
trained_on_photos: >-
  {{ model }} was trained or validated on {{ rows | length | thousands }} of these {{ count(total, "photo") }}, so its
  scores are too high. Use other photos.
trained_on_set: >-
  {{ model }} rests on MegaDescriptor, which was trained on most of this set's photos. Its scores here are not a test.
other_equalise: "{{ model }} was trained with `equalise: {{ equalised | lower }}`. Test it with the same setting."
batch_effect: >-
  {{ model }} gives a picture another vector when it is in another batch, so it was given one picture at a time. If it
  should not do that, call .eval(), take no mean or norm over a batch, and audit it again.
mixed_precision: Mixed precision was requested, which can change the figures slightly.

# One row of diagnostics.csv
at_chance: >-
  mAP on the animal alone is not clearly above chance, so ignore BG/FG and the other ratios.
  {{ "Corrected BG/FG is empty for that reason." if has_backgrounds }}
no_calibrated_mirror: "Calibrated mirror similarity is empty: a cut-out is no closer to itself than to other animals."
no_follow_rates: "The follow rates are empty: no swapped photo can match both its animal and its background's."

# The audit's folder
file_kept: "{{ file }} is your own, so it stays. This audit's list is {{ new }}."
