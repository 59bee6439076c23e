# Real Amur tigers from ATRW, downloaded on first use. It needs a CPU, and no account.
extends: demo  # for its models and its training
name: tigers
species: tiger
data: public:atrw
credit: ATRW (Li, Li, Tang, Qian and Lin, 2020; MakerCollider and WWF), CC BY-NC-SA 4.0
split: test  # these are scored. The training side trains and calibrates
photos_per_animal: 8
keep_undetected: true  # every photo shows its animal,
crop_to_animal: false  # and is already cropped round it
