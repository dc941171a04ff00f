"""Write a run's metrics for TensorBoard."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary


class EventFile:
    """A new file of events in `folder`, each of which is written at once."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        # SummaryWriter would write in a thread of its own, where a full disk is a traceback.
        self._writer = EventsWriter(str(folder / "events"))

    def restart_at(self, step: int) -> None:
        """Tell TensorBoard to drop what earlier files hold from this step on."""
        self._add_event(step, session_log=SessionLog(status=SessionLog.START))

    def add_scalars(self, step: int, metrics: Mapping[str, float]) -> None:
        """Log one step's metrics."""
        values = [Summary.Value(tag=name, simple_value=value) for name, value in metrics.items()]
        self._add_event(step, summary=Summary(value=values))

    def close(self) -> None:
        """Close the file."""
        self._writer.close()

    def _add_event(self, step: int, **content: Any) -> None:
        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()
