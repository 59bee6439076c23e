"""`jaguar models`."""

from typing import Any


def command() -> None:
    """List the models, segmenters and inpainters that have a name."""
    from jaguar_utils.imaging import detect
    from jaguar_utils.imaging.inpaint import INPAINTERS
    from jaguar_utils.imaging.segment import SEGMENTERS
    from jaguar_utils.models.registry import MODELS

    groups: dict[str, Any] = {"": MODELS, "segmenter": SEGMENTERS, "inpainter": INPAINTERS}
    for kind, records in groups.items():
        for name, record in records.items():
            print(f"{name:<23}{kind or record.kind:<12}{record.description} ({record.source}, {record.licence})")
        print()
    print(f"{detect.DETECTOR:<23}{'detector':<12}{detect.DESCRIPTION} ({detect.REPOSITORY.name}, {detect.LICENCE})\n")
    print("Any other checkpoint: timm:NAME, hf:NAME, open_clip:ARCH/TAG, or a local folder.")
    print("Your own: best.pth:ARCHITECTURE, model.py:FUNCTION, or DIR/mine.npy after `jaguar export`.")
    print("Two models joined: shortlist:GLOBAL+LOCAL or fusion:GLOBAL+LOCAL.")
    print("Any other inpainter: diffusers:OWNER/NAME, or a local folder.")
