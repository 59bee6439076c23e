# What was assumed in loading a model, and what is wrong with it.
weights_loaded: >-
  {{ model }} is {{ architecture }}, with {{ pooling or "its own" }} pooling, and is given {{ given }}.
  {%- if kept %} Then come its layers `{{ kept|join("`, `") }}`, with no activation.{% endif %}
  {%- if ignored %} Left out: `{{ ignored[:10]|join("`, `") }}`
  {%- if ignored[10:] %} and {{ ignored[10:]|length }} more{% endif %}.{% endif %}
  {%- for layer, outputs in classifier.items() %} Its layer `{{ layer }}` ({{ outputs|thousands }} outputs) is taken for a
  classifier, and is not used.{% if not kept %} If that layer makes the embedding, add `:keep={{ layer }}`.{% endif %}{% endfor %}
  {%- if has_pooler %} Its `pooler` is not used. If that makes the embedding, give a function.{% endif %}
module_wrapped: >-
  {{ model }} is a torch module, and was given {{ given }}. If it expects something else, give a function that prepares
  the frames.{% if classes %} It still has its classifier, so its logits are scored.{% endif %}

# A model that is not available. The `others` fail in the same way.
model_unavailable: >-
  {{ model }}: {{ problem }}{% if others %} The same goes for {{ listed(others) }}.{% endif %}
model_will_be_left_out: >-
  {{ model }} will be left out, as the study allows. {{ problem }}
  {%- if others %} The same goes for {{ listed(others) }}.{% endif %}

# Why a checkpoint cannot be had.
checkpoint_incomplete: >-
  {{ folder }}: has no {{ absent|join(", ") }}. Put a whole copy of the checkpoint there.
checkpoint_gated: >-
  The checkpoint {{ repository }} cannot be fetched (it is gated). Accept its terms at
  https://huggingface.co/{{ repository }}, then run `hf auth login`.
checkpoint_lacks_file: >-
  The checkpoint {{ repository }} cannot be fetched (it has no {{ cause }}). Choose another, or give a folder in that form.
checkpoint_refused: >-
  The checkpoint {{ repository }} cannot be fetched (the hub answers {{ cause }}). Check its name. If it is gated, accept
  its terms at https://huggingface.co/{{ repository }}, then run `hf auth login`.
hub_busy: >-
  The checkpoint {{ repository }} cannot be fetched (the hub is {{ cause }}, and was asked several times). Run the command
  again in five minutes. After `hf auth login`, the hub allows more requests.
hub_unreachable: >-
  The checkpoint {{ repository }} cannot be fetched ({{ cause }}). Check its name and the connection, or give a folder
  that holds a copy.
