"""The lessons' views, which the page holds in compressed form."""

import base64
import gzip
import json
import re


def lesson_views(page):
    """Each lesson's markup, by its id."""
    packed = re.search('<template id="packed-views">(.*?)</template>', page)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))
