import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from torchvision import transforms

from helpers import photos_of
from jaguar_utils import audit, lab
from jaguar_utils.models.callables import ROUNDING, callable_model

RNG = np.random.default_rng(0)


def colours(frames):
    return frames[:, 28::56, 28::56].reshape(len(frames), -1) - 128.0


def small_network():
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 8, 16, 16), torch.nn.BatchNorm2d(8), torch.nn.ReLU(), torch.nn.Dropout()
    return torch.nn.Sequential(*layers, torch.nn.AdaptiveAvgPool2d(1))


@pytest.mark.parametrize("from_timm", [False, True])
def test_a_module_gets_what_torchvision_would_give_it_and_is_left_as_it_was(few_photos, from_timm):
    network = timm.create_model("test_vit", num_classes=0) if from_timm else small_network()
    size, mean, std = (160, [0.5] * 3, [0.5] * 3) if from_timm else (224, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    photos, before = photos_of(few_photos), {name: value.clone() for name, value in network.state_dict().items()}
    model = callable_model("net", network, photos.study.frame_size)
    found = model.extract([photos.frame(0).rgb, photos.frame(9).rgb])
    (note,) = model.issues
    assert (note.kind, note.values["model"], note.values["classes"]) == ("module_wrapped", "net", 0)
    assert note.values["given"].startswith(f"pictures of {size} x {size} pixels")
    assert all(layer.training for layer in network.modules())
    assert all(torch.equal(value, before[name]) for name, value in network.state_dict().items())
    resize = transforms.Resize((size, size), transforms.InterpolationMode.BICUBIC)
    prepare = transforms.Compose([resize, transforms.ToTensor(), transforms.Normalize(mean, std)])
    expected = network.eval()(prepare(Image.fromarray(photos.frame(9).rgb))[None]).flatten()
    assert found[1] == pytest.approx(expected.detach().numpy(), abs=1e-4)


@pytest.mark.slow
def test_functions_modules_and_names_go_together(quick_study):
    def means(frames):
        return torch.tensor(frames, dtype=torch.float32, requires_grad=True).mean(dim=(1, 2))

    table = audit(quick_study, [means, "thumbnail", small_network()]).set_index("model")
    assert table.index.unique().tolist() == ["means", "thumbnail", "Sequential"]
    relabelled = audit(quick_study, {"small": "thumbnail"}).set_index("model")
    pd.testing.assert_frame_equal(relabelled, table.loc[["thumbnail"]].rename(index={"thumbnail": "small"}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda frames: np.ones((len(frames), 4)), "'mine' gives the same vector for every picture"),
        (lambda frames: np.zeros((len(frames), 4)), "'mine' gives the same vector for every picture"),
        (lambda frames: frames.mean(axis=(1, 2, 3))[:, None], "'mine' gives one number for each picture"),
        (lambda frames: frames.mean(axis=(1, 2, 3))[:, None] - 100, "'mine' gives one number for each picture"),
        (lambda frames: frames.mean(axis=(1, 2, 3))[:, None] * [1, 2], "'mine' .* every pair .* the same score"),
        (lambda frames: colours(frames) + 1e5, "'mine' .* every pair .* the same score"),
        (lambda frames: colours(frames) @ colours(frames).T, "different lengths"),
        (lambda frames: colours(frames) - colours(frames).mean(0), "'mine' gives the same vector .* mean of a batch"),
        (lambda frames: colours(frames) + RNG.normal(0, 9, (len(frames), 192)), "'mine' .*two different answers"),
        (lambda frames: torch.nn.BatchNorm1d(192)(torch.tensor(colours(frames)).float()), r"'mine' .*Call \.eval"),
        (torch.nn.Linear(5, 5), r"'mine' failed on pictures of 224 x 224"),
        (small_network()[:1], r"'mine' returned shape \(16, 8, 14, 14\)"),
        (lambda frames: {}["oops"], "'mine' raised this"),
        (lambda frames: {"pooler_output": frames}, "gives pooler_output, and not one array"),
        (torch.nn.Flatten, "'mine' is a class"),
        (7, "'mine' is no name, folder, function or torch module"),
    ],
)
def test_a_broken_model_is_named(few_photos, model, message):
    with pytest.raises((ValueError, KeyError, TypeError), match=message):
        audit(few_photos, {"mine": model})


@pytest.mark.slow
def test_a_model_that_ties_on_cut_outs_alone_is_measured(few_photos):
    row = audit(few_photos, {"corner": lambda frames: frames[:, 0, 0] + 1.0}).iloc[0]
    assert (row["lead_foreground"], row["batch_effect"]) == pytest.approx((0, 0), abs=0.02)
    assert row["lead_inpainted"] > 0.1


def mixing(frames, weight=4):
    return (colours(frames) + weight * np.abs(colours(frames)).mean(0)).squeeze()


@pytest.mark.slow
def test_a_function_that_mixes_its_batch_gets_the_figures_of_one_picture_at_a_time(quick_study):
    models = {"mixing": lambda f: mixing(f[:, ::-1]), "alone": lambda frames: [mixing(f[None, ::-1]) for f in frames]}
    table = audit(quick_study.replace(frame_size=448), models).set_index("model")
    mixed, alone = (table.loc[[name]].reset_index(drop=True) for name in models)
    pd.testing.assert_frame_equal(*(rows.drop(columns=["batch_effect", "notes"]) for rows in (mixed, alone)))
    assert (mixed["batch_effect"].min() > 0.05, alone["batch_effect"].max()) == (True, 0)


@pytest.mark.parametrize("weight", [0, 0.01])
def test_even_a_slight_batch_effect_is_prevented_and_a_sound_function_keeps_its_batches(few_photos, weight):
    pictures, sizes = lab.Pictures(photos_of(few_photos), lambda frame: frame.rgb), []
    model = callable_model("mine", lambda frames: sizes.append(len(frames)) or mixing(frames, weight), 448)
    vectors = model.embed(pictures).values
    assert (1 in sizes) == (weight > 0)
    np.testing.assert_array_equal(vectors, [model.extract([pictures[index]])[0] for index in range(16)])


def test_a_function_that_rounds_coarsely_need_not_take_a_batch_of_one(few_photos):
    def rounding(frames):
        vectors = (colours(frames) * np.random.default_rng(len(frames)).normal(1, 5e-4, 192)).squeeze()
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    features = callable_model("mine", rounding, 448).embed(lab.Pictures(photos_of(few_photos), lambda frame: frame.rgb))
    assert (len(features.values), ROUNDING < features.batch_effect < 0.01) == (16, True)


def test_a_module_that_normalises_by_its_batch_is_given_one_picture_at_a_time(few_photos):
    network, pictures = small_network(), lab.Pictures(photos_of(few_photos), lambda frame: frame.rgb)
    network[1] = torch.nn.BatchNorm2d(8, track_running_stats=False)
    model = callable_model("net", network, 448)
    np.testing.assert_array_equal(model.embed(pictures).values[3], model.extract([pictures[3]])[0])


def test_a_study_s_settings_are_used_and_it_may_go_on_without_a_model(few_photos):
    study = few_photos.with_name("study.yml")
    study.write_text("data: .\ninpainter: patches\nallow_missing_models: true\ncheckpoints: {swin-base: nowhere}")
    table = audit(study, ["swin-base", "Thumbnail"])
    assert ({*table["model"]}, {*table["inpainter"]}) == ({"thumbnail"}, {"patches"})
    assert "swin-base is left out" in " ".join(table.attrs["notes"])
