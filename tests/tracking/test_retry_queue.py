import sys
import threading

from harness.tracking.retry_queue import RetryQueue


def test_outage_is_reported_once_and_jobs_complete():
    is_up, delivered, causes = threading.Event(), [], []

    def deliver(number):
        if not is_up.is_set():
            raise ConnectionError("refused\nand much more")
        delivered.append(number)

    queue = RetryQueue(causes.append)
    for number in range(50):
        queue.add(lambda number=number: deliver(number))
    assert not queue.wait()
    is_up.set()
    assert queue.wait()
    assert (sorted(delivered), causes) == (list(range(50)), ["refused"])
    queue.close()


def test_outage_cause_has_no_url_credentials():
    def request():
        raise ConnectionError("request to http://user:p@ss@127.0.0.1/a@b failed")

    causes = []
    queue = RetryQueue(causes.append)
    queue.add(request)
    assert not queue.wait()
    assert causes == ["request to http://[redacted]@127.0.0.1/a@b failed"]
    queue.close()


def test_failing_job_does_not_block_others():
    queue, delivered = RetryQueue(print), []
    queue.add(lambda: 1 / 0)
    for number in range(5):
        queue.add(lambda number=number: delivered.append(number))
    assert not queue.wait()
    assert delivered == list(range(5))
    queue.close()


def test_retry_queue_continues_when_callback_raises():
    queue, divisors = RetryQueue(sys.exit), iter([0, 1])
    queue.add(lambda: 1 / next(divisors))
    assert queue.wait()
    queue.close()
