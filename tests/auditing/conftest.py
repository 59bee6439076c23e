import pytest

from jaguar_utils import audit


@pytest.fixture
def quick_audit():
    """`audit`, with few resamples. A function is given frames of 96 x 96."""

    def run(manifest, models, **options):
        (study := manifest.with_name("quick.yml")).write_text("data: manifest.csv\nframe_size: 96\nresamples: 200")
        return audit(study, models, **options)

    return run
