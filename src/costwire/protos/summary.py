"""The values that TensorBoard displays."""

from __future__ import annotations

from .. import BYTES, FLOAT, INT32, INT64, STRING, Enum, Message, field, message, repeated
from .histogram import HistogramProto
from .tensor import TensorProto


class DataClass(Enum):
    """How TensorBoard stores a series of summary values."""

    DATA_CLASS_UNKNOWN = 0
    DATA_CLASS_SCALAR = 1
    DATA_CLASS_TENSOR = 2
    DATA_CLASS_BLOB_SEQUENCE = 3


@message("tensorflow.SummaryMetadata")
class SummaryMetadata(Message):
    """How to present the values of one tag."""

    @message("tensorflow.SummaryMetadata.PluginData")
    class PluginData(Message):
        """The plugin that owns a value, and that plugin's own data."""

        plugin_name: str = field(1, STRING)
        content: bytes = field(2, BYTES)

    plugin_data: PluginData | None = field(1, PluginData)
    display_name: str = field(2, STRING)
    summary_description: str = field(3, STRING)
    data_class: DataClass = field(4, DataClass)


@message("tensorflow.Summary")
class Summary(Message):
    """Named values from one step."""

    @message("tensorflow.Summary.Audio")
    class Audio(Message):
        """An encoded sound clip."""

        sample_rate: float = field(1, FLOAT)  # Hz
        num_channels: int = field(2, INT64)
        length_frames: int = field(3, INT64)
        encoded_audio_string: bytes = field(4, BYTES)
        content_type: str = field(5, STRING)

    @message("tensorflow.Summary.Image")
    class Image(Message):
        """An encoded image, with its height and width in pixels."""

        height: int = field(1, INT32)
        width: int = field(2, INT32)
        colorspace: int = field(3, INT32)
        encoded_image_string: bytes = field(4, BYTES)

    @message("tensorflow.Summary.Value")
    class Value(Message):
        """One value under its tag."""

        tag: str = field(1, STRING)
        node_name: str = field(7, STRING)
        metadata: SummaryMetadata | None = field(9, SummaryMetadata)
        simple_value: float | None = field(2, FLOAT, oneof="value")
        obsolete_old_style_histogram: bytes | None = field(3, BYTES, oneof="value")
        image: Summary.Image | None = field(4, lambda: Summary.Image, oneof="value")
        histo: HistogramProto | None = field(5, HistogramProto, oneof="value")
        audio: Summary.Audio | None = field(6, lambda: Summary.Audio, oneof="value")
        tensor: TensorProto | None = field(8, TensorProto, oneof="value")

    value: tuple[Value, ...] = repeated(1, Value)
