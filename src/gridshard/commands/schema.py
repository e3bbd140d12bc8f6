"""`gridshard schema`."""

import json

from gridshard.config.reference import reference
from gridshard.config.root import Config


def schema(markdown: bool) -> int:
    print(reference().rstrip() if markdown else json.dumps(Config.model_json_schema(), indent=1))
    return 0
