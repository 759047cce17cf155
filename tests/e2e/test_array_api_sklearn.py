"""scikit-learn computes on the daemon's arrays, and gives what it gives for NumPy's."""

import importlib

import numpy as np
import pytest
import tensord
import tensord.array_api as xp

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 5)) * [1, 10, 0.1, 3, 0] + 2
Y = X @ [1, 2, 3, 4, 5]
HOSTS = {
    "X": X,
    "y": Y,
    "guess": Y + RANDOM.normal(size=60),
    "weights": RANDOM.random(60),
    "labels": RANDOM.integers(3, size=60),
    "chosen": RANDOM.integers(3, size=60),
}

USES = [
    "preprocessing.MinMaxScaler().fit_transform(X)",
    "preprocessing.MinMaxScaler((-1, 1), clip=True).fit(X[:20]).transform(X)",
    "(scaler := preprocessing.MinMaxScaler().fit(X)).inverse_transform(scaler.transform(X))",
    "preprocessing.StandardScaler().fit_transform(X)",
    "preprocessing.MaxAbsScaler().fit_transform(X)",
    "preprocessing.Normalizer().fit_transform(X)",
    "preprocessing.Binarizer(threshold=2).fit_transform(X)",
    "preprocessing.PolynomialFeatures().fit_transform(X)",
    "preprocessing.LabelEncoder().fit_transform(labels * 7)",
    "metrics.pairwise.cosine_similarity(X)",
    "metrics.pairwise.cosine_similarity(X[:7], X)",
    "metrics.pairwise.euclidean_distances(X[:7], X[7:])",
    "metrics.pairwise.rbf_kernel(X, gamma=0.01)",
    "metrics.r2_score(y, guess)",
    "metrics.r2_score(y, guess, sample_weight=weights)",
    "metrics.r2_score(X, X * 0.9, multioutput='raw_values')",
    "metrics.mean_squared_error(y, guess)",
    "metrics.mean_absolute_error(y, guess)",
    "metrics.accuracy_score(labels, chosen)",
    "metrics.f1_score(labels, chosen, average='macro')",
    "naive_bayes.GaussianNB().fit(X[:, :4], labels).predict_proba(X[:, :4])",
    "model_selection.train_test_split(X, random_state=0)[1]",
]


@pytest.fixture(scope="module")
def modules(daemon):
    with pytest.MonkeyPatch.context() as patch, tensord.connect(daemon.address) as client:
        patch.setenv("SCIPY_ARRAY_API", "1")  # SciPy reads it as it is imported.
        previous = xp.set_client(client)
        names = ("metrics", "model_selection", "naive_bayes", "preprocessing")
        with importlib.import_module("sklearn").config_context(array_api_dispatch=True):
            yield {name: importlib.import_module(f"sklearn.{name}") for name in names}
        xp.set_client(previous)


@pytest.mark.parametrize("use", USES)
def test_it_matches_numpy_and_fetches_only_single_numbers(modules, monkeypatch, use):
    wanted = eval(use, modules | HOSTS)
    fetched, read = [], tensord.Array.numpy
    monkeypatch.setattr(tensord.Array, "numpy", lambda x: fetched.append(x.size) or read(x))
    got = eval(use, modules | {name: xp.asarray(host) for name, host in HOSTS.items()})
    assert max(fetched, default=1) == 1
    assert isinstance(got, tensord.Array if isinstance(wanted, np.ndarray) else float)
    np.testing.assert_allclose(np.asarray(got), wanted, rtol=1e-11, atol=1e-13, strict=True)
