"""The agreement check: how often two models that read the same memories agree and are both wrong."""

from flymem.evaluation.agreement.check import check_agreement
from flymem.evaluation.agreement.grading import Grade, Verdict, token_f1
from flymem.evaluation.agreement.report import Report
from flymem.evaluation.agreement.statistics import Estimate, summarise, wilson
from flymem.evaluation.agreement.tables import report_tables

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
