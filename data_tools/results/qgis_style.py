"""The style that QGIS finds in a GeoPackage and applies when it opens the layer: a colour for each class."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data_tools.drawing import colour_of

# Of a class that someone adds while correcting the layer.
_OTHER_COLOUR = (255, 0, 0)
_SYMBOL = """<symbol type="fill" name="{index}"><layer class="SimpleFill">
<prop k="color" v="{colour},40"/><prop k="outline_color" v="{colour},255"/><prop k="outline_width" v="0.4"/>
</layer></symbol>"""
_STYLE = """<qgis version="3.16.0" styleCategories="Symbology"><renderer-v2 type="categorizedSymbol" attr="class">
<categories>{categories}</categories>
<symbols>{symbols}</symbols>
</renderer-v2></qgis>"""


def style_table(layer: str, labels: Mapping[str, int]) -> dict[str, NDArray[Any]]:
    """The columns of ``layer_styles``, with one row. Each class has the colour that its label has in pictures."""
    entries = [(name, name, colour_of(label)) for name, label in labels.items()] + [("", "other", _OTHER_COLOUR)]
    categories = (
        f'<category symbol="{index}" value="{escape(value)}" label="{escape(legend)}" render="true"/>'
        for index, (value, legend, _) in enumerate(entries)
    )
    symbols = (_SYMBOL.format(index=index, colour=",".join(map(str, rgb))) for index, (*_, rgb) in enumerate(entries))
    texts = {
        **{"f_table_catalog": "", "f_table_schema": "", "f_table_name": layer, "f_geometry_column": "geom"},
        **{"styleName": "classes", "styleSLD": "", "description": "A colour for each class", "owner": "", "ui": ""},
        "styleQML": _STYLE.format(categories="\n".join(categories), symbols="\n".join(symbols)),
    }
    columns: dict[str, NDArray[Any]] = {name: np.array([text], object) for name, text in texts.items()}
    return columns | {"useAsDefault": np.array([True]), "update_time": np.array(["NaT"], "datetime64[ms]")}
