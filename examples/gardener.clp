; A gardener's expert system. Rules decide what to look at and what to do; OVERMIND weighs the findings.
; gardener.py supplies (observe VARIABLE), (explain) and (advise TEXT).

(deftemplate finding (slot variable (type STRING)) (slot state (type STRING)))
(deftemplate explained (slot variable (type STRING)) (slot state (type STRING)))

; Gathering

(defrule look-at-the-leaves
  =>
  (assert (finding (variable "Leaves") (state (observe "Leaves")))))

(defrule probe-the-soil-of-sick-plants
  (finding (variable "Leaves") (state ~"firm"))
  =>
  (assert (finding (variable "Probe") (state (observe "Probe")))))

(defrule note-the-weather-when-dry
  (finding (variable "Probe") (state "dry"))
  =>
  (assert (finding (variable "Weather") (state (observe "Weather")))))

(defrule look-at-the-panes-when-wet
  (finding (variable "Probe") (state "wet"))
  =>
  (assert (finding (variable "Panes") (state (observe "Panes")))))

; Asking, once nothing is left to gather

(defrule ask-overmind
  (declare (salience -10))
  =>
  (assert (verdict (explain))))

; Acting

(defrule mend-the-pump
  (explained (variable "Pump") (state "failed"))
  =>
  (advise "Water by hand, and repair the pump."))

(defrule water-more
  (explained (variable "Pump") (state "working"))
  (explained (variable "Soil") (state "dry"))
  =>
  (advise "Lengthen the watering cycle."))

(defrule free-the-vent
  (explained (variable "Vent") (state "stuck"))
  =>
  (advise "Free the roof vent."))

(defrule treat-blight
  (explained (variable "Blight") (state "present"))
  =>
  (advise "Remove the spotted leaves, and spray for blight."))

(defrule doubt-the-findings
  (verdict "impossible" | "unknown")
  =>
  (advise "Nothing explains these findings. Check them again."))
