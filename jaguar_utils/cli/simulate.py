"""`jaguar simulate`."""

from typing import Annotated

import typer

from jaguar_utils.cli.options import NewFolder
from jaguar_utils.cli.outputs import make_empty_folder


def command(
    folder: NewFolder,
    seed: Annotated[int, typer.Option(help="The seed of everything random.")] = 0,
    scene: Annotated[float, typer.Option(help="How well the scene predicts the animal, from 0 to 1.")] = 0.8,
    flank: Annotated[float, typer.Option(help="How alike an animal's two flanks are, from 0 to 1.")] = 0.0,
    realistic: Annotated[bool, typer.Option("--realistic", help="Draw them as the demo study does.")] = False,
) -> None:
    """Draw simulated photos, with masks and clean plates. A manifest lists them."""
    from jaguar_utils.datasets.simulator.simulation import export, simulate
    from jaguar_utils.manifest.reading import read_manifest
    from jaguar_utils.runtime import store
    from jaguar_utils.study.loading import load_study
    from jaguar_utils.study.settings import Study

    dials = dict(load_study("demo").simulation or {}) if realistic else {}
    settings = {"name": "simulation", "seed": seed, "simulation": dials | {"scene": scene, "flank": flank}}
    study = Study.checked(settings, "Argument")
    assert study.simulation
    store.check()
    make_empty_folder(folder)
    simulated = simulate(read_manifest(study.data), study.simulation, study.seed)
    print(f"Wrote {len(simulated.table)} simulated photos and {export(simulated, folder)}")
