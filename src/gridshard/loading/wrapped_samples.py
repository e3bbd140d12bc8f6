"""The base of samples that add features to others, and keep their number and their order."""

from gridshard.layouts.order import Order
from gridshard.layouts.samples import Samples


class WrappedSamples(Samples):
    _samples: Samples

    def __len__(self) -> int:
        return len(self._samples)

    @property
    def order(self) -> Order:
        return self._samples.order

    def check_files(self) -> None:
        self._samples.check_files()
