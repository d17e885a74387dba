"""The agreement check: how often two models that read the same memories agree and are both wrong."""

from flymem.evaluation.agreement.analysis import Report
from flymem.evaluation.agreement.check import check_agreement
from flymem.evaluation.agreement.outcomes import Verdict
from flymem.evaluation.agreement.statistics import Estimate, summarise
from flymem.evaluation.agreement.tables import report_tables
from flymem.evaluation.answering.grading import Grade, token_f1
from flymem.evaluation.bootstrap import wilson

__all__ = [
    "Estimate",
    "Grade",
    "Report",
    "Verdict",
    "check_agreement",
    "report_tables",
    "summarise",
    "token_f1",
    "wilson",
]
