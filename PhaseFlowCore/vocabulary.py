"""Names and numbers that every layer shares."""

RV, MYOCARDIUM, LV = 1, 2, 3
LABEL_COUNT = 4
GROUPS = ("NOR", "DCM", "HCM", "MINF", "ARV")

SYNTHETIC_MARK = "SYNTHETIC - research only"
SYNTHETIC_NOTICE = "Synthetic motion, not a measurement. Regional wall motion is invented. For research only."
