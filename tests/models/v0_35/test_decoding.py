import io
import random
import traceback
from unittest import mock

import PIL.Image
import PIL.ImageOps
import pytest
from vllm.multimodal.cache import MultiModalProcessorOnlyCache
from vllm.multimodal.media import ImageMediaIO

from modelcheck.checkpoints import checkpoint
from modelcheck.encoded import picture_file
from modelcheck.media import Image
from modelcheck.pixel_cases import picture
from modelcheck.pixels import PixelPath

RELEASES = ">=0.35.dev0"


def copies_while_processing(image):
    path = PixelPath("qwen3-vl", checkpoint("qwen3-vl"))
    prompt = path.processor.info.get_tokenizer().encode(path.family.image_mark)
    path.items("image", [Image(64, 64).render()])  # A processor's first call may do more.
    copies, copy = [], PIL.Image.Image.copy

    def counted(picture):
        """Transformers makes one of its own, which another patch ends."""
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
        copies.append(not any(name.startswith("transformers.") for name in modules))
        return copy(picture)

    with mock.patch.object(PIL.Image.Image, "copy", counted):
        items = path.processor.info.parse_mm_data({"image": [image()]})
        path.processor(prompt, items, cache=MultiModalProcessorOnlyCache(path.config))
    return sum(copies)


@pytest.mark.proof
def test_decoding_does_not_copy_the_pixels():
    file = picture_file(Image(96, 64).render())
    assert copies_while_processing(lambda: ImageMediaIO().load_bytes(file)) == 0


def test_a_callers_own_picture_is_still_copied():
    assert copies_while_processing(Image(96, 64).render) >= 1


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", [None, 0, 1, 3, 6, 9])
def test_a_decoded_picture_is_what_pillow_turns_it_into(kind, orientation):
    exif = PIL.Image.Exif()
    if orientation is not None:
        exif[0x0112] = orientation
    for mode in ("RGB", "L", "P" if kind == "PNG" else "RGB"):
        file = picture_file(picture(random.Random(5), mode), kind, exif=exif)
        found = ImageMediaIO(image_mode=mode).load_bytes(file).media
        expected = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(file))).convert(mode)
        assert found == expected
        assert type(found) is PIL.Image.Image
