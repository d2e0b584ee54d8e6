"""The accounts of adding and scoring. Quick commands use them, so nothing heavy is imported."""

from collections.abc import Sequence

from petri_core.intake.add import Added
from petri_core.intake.catalogue import Intake, Problems
from petri_core.reports.account import Account, Table
from petri_core.scoring.batch import Scoring
from petri_core.scoring.counts import Counting
from petri_core.text import counted, listed


def with_problems(account: Account, problems: Problems) -> Account:
    if problems.count:
        account.to_do.append(f"Look at the problems with {counted(problems.count, 'file')}.")
        title = "Files with problems"
        if problems.count > len(problems.first):
            title += f" ({len(problems.first)} of them; the view photo_status has all)"
        account.tables.append(Table(title, ["File", "Problem"], [list(p) for p in problems.first]))
    return account


def adding_account(area: str, added: Added, intake: Intake) -> Account:
    account = Account(f"Copied {counted(added.copied, 'file')} into {area}/.")
    if added.already_there:
        account.notes.append(f"There already: {counted(added.already_there, 'file')}.")
    if added.renamed:
        account.notes.append(f"Their names were taken, so these are new: {listed(added.renamed)}.")
    if added.old_sheets:
        account.notes.append(
            f"Adding {listed(added.old_sheets)} again changes nothing: its newest version "
            "counts. To go back, delete the later ones from the bucket."
        )
    if added.refused:
        account.tables.append(
            Table("Not copied", ["File", "Why"], [list(r) for r in added.refused])
        )
    if not added.copied and not added.already_there:
        file, why = added.refused[0]
        return Account(f"Nothing was copied. {file}: {why}", failed=True)
    return with_problems(account, intake.problems)


def scoring_account(
    intake: Intake, scoring: Scoring, counting: Counting, sheets: Sequence[str]
) -> Account:
    stranded = sorted({*scoring.stranded, *counting.stranded})
    idle = not (intake.read or scoring.labels or counting.counted or stranded)
    sentences = [_scoring_sentence(scoring)]
    if counting.counted:
        # A lab that only counts has no use for news of a classifier.
        sentences = [*sentences[: bool(scoring.version)], _counting_sentence(counting)]
    account = Account(" ".join(sentences), idle=idle)
    account.notes += [f"The results are in {listed(sheets)}."] if sheets else []
    if scoring.need_review:
        account.to_do.append(f"Review {counted(scoring.need_review, 'answer')}.")
    if counting.need_review:
        account.to_do.append(f"Review {counted(counting.need_review, 'count')}.")
    if stranded:
        account.alert(
            f"The photos of {listed(stranded, 20)} are gone, so they keep the withdrawn "
            "model's answers. Those are now marked for review."
        )
    for warning in scoring.drift:
        account.alert(warning)
    if scoring.labels:
        rows = [[label, f"{count:,}"] for label, count in scoring.labels.most_common()]
        account.tables.append(Table("Answers", ["Label", "Photos"], rows))
    return with_problems(account, intake.problems)


def _counting_sentence(counting: Counting) -> str:
    return (
        f"{counting.version} counted the colonies on {counted(counting.counted, 'photo')}; "
        f"{counting.too_many:,} with too many, {counting.need_review:,} to review."
    )


def _scoring_sentence(scoring: Scoring) -> str:
    if scoring.version is None and scoring.waiting:
        return (
            f"There is no champion yet; waiting to be scored: {counted(scoring.waiting, 'photo')}."
        )
    if not scoring.labels:
        return "No photo was waiting to be scored."
    parts = [f"{counted(scoring.scored, 'new photo')}"] if scoring.scored else []
    parts += [f"{counted(scoring.rescored, 'earlier photo')} again"] if scoring.rescored else []
    why = ", since it is not yet shown to be accurate enough" if scoring.all_reviewed else ""
    return (
        f"{scoring.version} scored {' and '.join(parts)}; {scoring.need_review:,} to review{why}."
    )
