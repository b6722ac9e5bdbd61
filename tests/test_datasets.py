import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skspw.datasets import load_letter, make_linear_cube, make_linear_disk


def test_letter():
    letter = load_letter()
    assert letter.data.shape == (20_000, len(letter.feature_names))
    assert "".join(letter.target_names[letter.target[:5]]) == "TIDNG"
    assert "Slate" in letter.DESCR
    X, y = load_letter(return_X_y=True, as_frame=True)
    assert list(X) == letter.feature_names
    assert_array_equal(y, letter.target)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("generate", [make_linear_disk, make_linear_cube])
def test_labels_come_from_a_linear_model_that_shows_every_class(generate, seed):
    X, y, coef, intercept = generate(2000, return_coef=True, random_state=seed)
    assert_allclose(np.linalg.norm(coef, axis=1), 1)
    assert_array_equal(y, (X @ coef.T + intercept).argmax(1))
    assert np.bincount(y, minlength=len(coef)).min() > 50
    assert_array_equal(generate(10, random_state=seed)[1], y[:10])


def test_the_disk_is_uniform():
    radii = np.linalg.norm(make_linear_disk()[0] - [0.3, -0.1], axis=1)
    assert_allclose(np.quantile(radii, [0.25, 1]), [0.25, 0.5], atol=0.01)


def test_bad_size():
    with pytest.raises(ValueError, match="n_samples"):
        make_linear_cube(0)
