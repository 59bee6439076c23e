# Why a verdict is undetermined.
needs_animals: >-
  {{ count(animals, "animal") }}{{ {"cross_site": " seen at two sites", "cross_encounter": " with two encounters"}.get(protocol, "") }}
  {{ "is" if animals == 1 else "are" }} too few to tell {{ {
    "scene": "what it goes by",
    "pattern": "whether it goes by the animal's pattern or by its outline and colour",
    "flanks": "whether it knows its flanks",
  }[question] }}.
  About {{ needed | thousands }} would do.
needs_dates: >-
  These photos cannot tell. Some look alike, and may be bursts or separate visits to a fixed camera, and
  the answer depends on which. Give each photo a `date` or an `encounter`.
needs_same_flank: >-
  It is at chance at a new site, but only {{ same | thousands }} of the {{ animals | thousands }} animals seen at two sites
  show the same flank at both. Add photos of the same flank from two sites.
needs_backgrounds: What it goes by cannot be tested on blank backgrounds. Use the photos as they were taken.
needs_new_export: A verdict needs pictures that this export lacks. Run `jaguar export` again, and embed its pictures.
large_patches: >-
  A flip takes away {{ loss | percent }} in all, but nearly as much on a blurred animal. It may read large patches that
  differ between the flanks, or only the light, and this test cannot tell which.
