"""What the clusters that mstk starts itself have in common."""

from typing import Any

LOOPBACK = "127.0.0.1"
SCHEDULER = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
# Dask's web pages need no key, and its monitors take a few percent of every worker.
OWN_CLUSTER: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.tick.interval": "5s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.gil.enabled": False,
}
