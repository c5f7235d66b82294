"""Shows hits as pictures in Jupyter and other notebooks."""

import base64
import io
from collections.abc import Sequence

from sightdb.results import Hit

_MAX_SHOWN = 20


def hits_html(hits: Sequence[Hit]) -> str:
    """Return HTML that holds a contact sheet of the first hits, and says if there are more."""
    from sightdb.plotting.drawing import contact_sheet  # A search that is not shown loads no decoder.

    jpeg = io.BytesIO()
    contact_sheet(hits[:_MAX_SHOWN]).save(jpeg, "JPEG", quality=85)
    source = "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
    html = f'<img src="{source}" alt="The hits, with their boxes" style="max-width: 100%">'
    if len(hits) > _MAX_SHOWN:
        html += f"<p>The first {_MAX_SHOWN} of {len(hits):,} hits. Slice the list to see others.</p>"
    return html
