"""What `/metrics` tells Prometheus. No label's value comes from a client, so their number is bounded."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS_S = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "stapes_requests", "Requests that have ended.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "stapes_request_seconds", "How long they took.", ["route"], buckets=_BUCKETS_S, registry=registry
        )
        self.audio_seconds = Counter(
            "stapes_audio_seconds", "Audio that was transcribed.", ["model"], registry=registry
        )
        self.under_way = Gauge("stapes_requests_under_way", "Requests and jobs.", registry=registry)
        self.live = Gauge("stapes_live_connections", "Open realtime sessions.", registry=registry)
        self.models = Gauge("stapes_models_loaded", "Models that are in memory.", registry=registry)
        self.ready = Gauge("stapes_ready", "1 while the server takes work.", registry=registry)

    def count(self, route: str, status: int, elapsed_s: float) -> None:
        self._requests.labels(route, str(status)).inc()
        self._seconds.labels(route).observe(elapsed_s)
