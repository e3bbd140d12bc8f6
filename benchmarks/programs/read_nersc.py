"""The tutorial's loader, from the script in a given folder or else from gridshard."""

import importlib
import sys
from types import SimpleNamespace

from epochs import report

sys.path += sys.argv[1:]
module = importlib.import_module("nersc_data_loader" if sys.argv[1:] else "gridshard.compat.nersc")
params = SimpleNamespace(
    dt=1,
    n_in_channels=20,
    n_out_channels=20,
    img_size=[360, 720],
    global_means_path="means.npy",
    global_stds_path="stds.npy",
    limit_nsamples=None,
    local_batch_size=4,
    num_data_workers=2,
    legacy_indexing=True,  # so that both serve the same samples
)
loader = module.get_data_loader(params, "train", distributed=False, train=True)[0]
report(lambda _: loader, 1, lambda batch: batch[1])
