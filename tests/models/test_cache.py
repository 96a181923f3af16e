from harness.models.cache import BoundedCache


def test_cache_evicts_least_recently_used_and_skips_oversized():
    cache, computed = BoundedCache(4, len), []
    for key in ["aa", "bb", "aa", "cc", "oversized", "oversized", "aa", "cc", "bb"]:
        assert cache.get_or_compute(key, lambda key=key: computed.append(key) or key) == key
    assert computed == ["aa", "bb", "cc", "oversized", "oversized", "bb"]
