# What an audit finds out about its photos and models.
study_note: "{{ text }}"
