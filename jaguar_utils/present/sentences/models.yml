# What was assumed in loading a model, and what is wrong with it.
model_note: "{{ text }}"
model_warning: "{{ text }}"
