"""The rules by which requests share the processor and its cache, each on its own."""

import importlib
from unittest import mock

import pytest

RELEASES = ">=0.36.dev0"

pytestmark = pytest.mark.needs_patch("cache-before-decoding")


def module(name):
    return importlib.import_module(f"vllm.multimodal.{name}")


@pytest.fixture
def shared():
    """A mirror that holds the item "old"."""
    cache = mock.MagicMock(spec=module("cache.lru").LruKeyReplicatedSenderCache)
    cache.is_cached_item, cache.peek_item.return_value = "old".__eq__, (None, [])
    return module("cache.staged").SharedCache(cache)


def commit(shared, view, name, request):
    view.find(name) or view.get_and_update_item((mock.Mock(), []), name)
    assert shared.commit(view, [name], request) is not None


def test_what_the_engine_may_lack_is_no_hit_and_is_not_committed(shared):
    with shared.staging({}) as early, shared.staging({}) as late:
        found = early.find("old")
        shared.doubt(["old"])
        assert (found.item, early.find("old"), late.find("old")) == (None, found, None)
        assert [shared.commit(view, ["old"], "request") for view in (early, late)] == [None, None]
        with pytest.raises(AssertionError, match="Expected a cached item"):
            late.get_and_update_item(None, "old")


def test_an_entry_that_goes_during_its_look_up_is_a_miss(shared):
    shared.cache.peek_item.return_value = None
    with shared.staging({}) as view:
        assert (view.find("old"), shared.commit(view, ["old"], "request")) == (None, None)


def test_only_anothers_new_item_can_put_a_hit_out_of_order(shared):
    with shared.staging({}) as view:
        commit(shared, view, "old", "first")
        commit(shared, view, "new", "first")
        commit(shared, view, "old", "second")
        assert shared.out_of_order == set()
        commit(shared, view, "newer", "second")
        assert shared.out_of_order == {"old", "new"}


def test_only_earlier_prompts_must_send_a_new_item_again(shared):
    with shared.staging({}) as first, shared.staging({}) as second, shared.staging({}) as third:
        commit(shared, second, "new", "request")
    assert [each.sent_later for each in (first, second, third)] == [{"new"}, set(), set()]


def test_a_thread_for_hits_processes_nothing_and_leaves_no_turn():
    turns = module("processing.turns")
    with (own := turns.Turns()).job(may_process=False), turns.out_of_turn(), pytest.raises(turns.WouldProcess):
        turns.take_turn()
    assert not own.lock.locked()


def test_sound_that_needs_its_files_name_is_read_by_that_name():
    media_io = mock.Mock(**{"load_bytes.side_effect": ValueError})
    assert module("media.source")._load_audio_file(media_io, b"", "a.raw") is media_io.load_file.return_value


def request_for(shared, settings=None, **about):
    pipeline = mock.Mock(remember=lambda _, record: record, **{"record_of.return_value": None, **about})
    return importlib.import_module("vllm.renderers.media_request").MediaRequest(pipeline, shared, True, settings)


def test_only_a_large_plain_picture_is_processed_apart_from_its_prompt(shared):
    def is_apart(kind="image", uuid=None, size=10**7, settings=None, processes_images_alone=True):
        request = request_for(shared, settings, processes_images_alone=processes_images_alone)
        request._load(mock.MagicMock(kind=kind, **{"decode.return_value.decoded_bytes": size}), uuid)
        return request.pipeline.process_image.called

    changes = {"kind": "video", "uuid": "a", "size": 10**5, "settings": {"a": 1}, "processes_images_alone": False}
    assert is_apart()
    assert [name for name, value in changes.items() if is_apart(**{name: value})] == []


def test_a_known_file_is_decoded_if_its_entry_is_gone_or_the_budget_is_short(shared):
    for name, fits in (("old", True), ("gone", True), ("old", False)):
        request = request_for(shared, **{"record_of.return_value": mock.Mock(mm_hash=name)})
        source = mock.Mock(**{"charge.return_value": fits})
        assert request._skips_decoding(source) == (name == "old" and fits)
        request._decode(source)  # Another request has decoded it meanwhile.
        assert source.decode.called == (not fits)


def test_a_plugins_connector_or_renderer_gets_decoded_media(shared):
    usual = module("media").MediaConnector
    for cls, defers in ((usual, True), (usual, False), (type("Plugin", (usual,), {}), True)):
        request_for(shared, defers_decoding=defers).defer_decoding(connector := cls())
        assert (connector.wrap_io is not None) == (cls is usual and defers)
