"""Record what each stored step gives: `make golden`, or from `tests`, `python -m golden.record [STEP]...`."""

import sys

from golden import fingerprints
from golden.samples import sample_for


def record(samples, known, file=fingerprints.RECORDED):
    """Record each step's sample, and drop the entries whose names are not `known`. Returns what it refused, and why."""
    entries = {name: entry for name, entry in fingerprints.read_recorded(file).items() if name in known}
    refused = []
    for step, sample in samples.items():
        old, (new, tolerances) = entries.get(step.name), fingerprints.run_sample(step, sample)
        if why := fingerprints.why_not_to_record(step, old, new, tolerances):
            refused.append(why)
            continue
        if old and old["version"] == new["version"] and not fingerprints.changed_parts(old, new, tolerances):
            # The first numbers stay, or several changes that are each within the tolerance could add up unseen.
            new["parts"] = {name: old["parts"].get(name, part) for name, part in new["parts"].items()}
        entries[step.name] = new
        print(f"{step.name}: version {step.version}, {'unchanged' if new == old else 'recorded'}")
    fingerprints.write_recorded(entries, file)
    return refused


def main(names):
    steps = {step.name: step for step in fingerprints.find_steps()}
    if unknown := [name for name in names if name not in steps]:
        return f"There is no step {unknown[0]!r}. The steps are {', '.join(steps)}."
    return "\n".join(record({steps[name]: sample_for(steps[name]) for name in names or steps}, steps)) or 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
