"""`anomaly`: each value minus its climatology."""

from gridshard.config.transforms import Climatology
from gridshard.transforms import Context, Labelled
from gridshard.transforms.climatology import with_normals


def apply(settings: Climatology, source: Labelled, context: Context) -> Labelled:
    return with_normals(settings, source, context, is_anomaly=True)
