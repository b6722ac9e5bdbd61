"""The paper's six algorithms, in the order of its Table 2."""

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier

ALGORITHMS = {
    "multinomial": SurrogateLinearClassifier("multinomial"),
    "OvA logistic": SurrogateLinearClassifier("ova_logistic"),
    "shared logistic": OvASharedPiecewiseClassifier("logistic"),
    "Crammer-Singer": SurrogateLinearClassifier("crammer_singer"),
    "OvA hinge": SurrogateLinearClassifier("ova_hinge"),
    "shared hinge": OvASharedPiecewiseClassifier("hinge"),
}
