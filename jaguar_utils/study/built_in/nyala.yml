# Real nyala, seen from both sides, downloaded on first use. It needs a CPU, and no account.
extends: demo  # for its models and its training
name: nyala
species: nyala
data: public:nyala
credit: Dlamini and van Zyl, 2020, with no stated licence
split: test  # these are scored. The training side trains and calibrates
photos_per_animal: 8
keep_undetected: true  # every photo shows its animal,
crop_to_animal: false  # and is already cropped round it
