"""What became of each record."""

from streamnb.core.kernel import inner
from streamnb.core.sections import Section
from streamnb.core.state import State


@inner
def rows_since(now: int, then: int) -> int:
    """Notes hold only the low half of a count, which is enough to tell how far it has moved on."""
    return (now - then) & 0xFFFF_FFFF


class Counters(State):
    """Those without a comment are explained by `stats.Counts`."""

    predictions: int
    late_labels: int
    refused: int
    unserved: int  # rows that were only learned, as in cross-validation
    learned: int
    default_labels: int
    expired_labels: int
    repeated_labels: int
    corrected_labels: int
    early_labels: int
    unmatched_labels: int
    sampled_out_labels: int
    early_waiting: int
    expired_rows: int
    replaced_rows: int
    sampled_out: int
    voided_rows: int
    distrusted_rows: int
    report_stops: int
    stray_times: int
    reused_ids: int  # rows that came under the id of an earlier one
    resent: int  # late labels that came as the whole row

    section = Section(
        "counters",
        2,
        predictions=int,
        late_labels=int,
        refused=int,
        unserved=int,
        learned=int,
        default_labels=int,
        expired_labels=int,
        repeated_labels=int,
        corrected_labels=int,
        early_labels=int,
        unmatched_labels=int,
        sampled_out_labels=int,
        early_waiting=int,
        expired_rows=int,
        replaced_rows=int,
        sampled_out=int,
        voided_rows=int,
        distrusted_rows=int,
        report_stops=int,
        stray_times=int,
        reused_ids=int,
        resent=int,
    )

    @property
    def rows(self) -> int:
        return self.predictions + self.late_labels + self.refused + self.unserved
