import pytest

from jaguar_utils.manifest.reading import read_manifest
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.reading import ReadSettings


@pytest.mark.parametrize("line", ["{0},{0}.jpg", "{0}.jpg {0}", '"{0}.jpg";"{0}"', "{0}.jpg\t{0}"])
def test_the_first_line_is_a_photo_too(tmp_path, line):
    (tmp_path / "list.txt").write_text("\n".join(map(line.format, range(3))))
    table = read_manifest(tmp_path / "list.txt").table
    assert table[["row", "path", "identity"]].to_numpy().tolist() == [[n + 1, f"{n}.jpg", str(n)] for n in range(3)]


def test_of_more_columns_the_user_names_one(tmp_path):
    (file := tmp_path / "list.csv").write_text("a.jpg,7,1\nb.jpg,8,1\n")
    with pytest.raises(UserError, match="--columns identity=column_2 or --columns identity=column_3"):
        read_manifest(file)
    assert read_manifest(file, None, ReadSettings(columns="identity=column_2")).table["identity"].tolist() == ["7", "8"]
