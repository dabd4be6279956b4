"""Reading the page: its text, and the lessons' views, which it holds in compressed form."""

import base64
import gzip
import html
import json
import re


def lesson_views(page):
    """Each lesson's markup, by its id."""
    packed = re.search('<template id="packed-views">(.*?)</template>', page)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def text_of(markup):
    """What a reader sees outside "The statistics", on one line."""
    markup = re.sub(
        r'<(script|style|template)\b.*?</\1>|<details class="statistics">.*?</details>', "", markup, flags=re.S
    )
    markup = re.sub(r"<wbr>|</?(?:code|em)>|</a>(?=,)", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())
