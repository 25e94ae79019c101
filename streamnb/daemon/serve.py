"""Runs a job, in the way that its places call for."""

from streamnb.connectors.kafka.address import is_kafka
from streamnb.daemon.folder.service import serve_with_folder
from streamnb.daemon.job import Job
from streamnb.daemon.wiring import check_places
from streamnb.telemetry.monitor import Monitor


async def serve(job: Job, monitor: Monitor) -> int:
    """Returns the exit status once the input has ended or a signal has stopped it. Raises StreamnbError."""
    check_places(job)
    if job.feed is not None:
        from streamnb.daemon.kafka.feed import feed

        await feed(job, job.feed, monitor)
    elif not job.replay and is_kafka(job.sources[0]) and is_kafka(job.output):
        from streamnb.daemon.kafka.group_member import serve_in_group

        await serve_in_group(job, monitor)
    else:
        await serve_with_folder(job, monitor)
    return 0
