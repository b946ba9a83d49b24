//! Real kubelets run the pods, and real requests are the judge.

mod chart;
mod drain;
mod hand_over;
mod roll;
