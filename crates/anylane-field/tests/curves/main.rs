//! Points, their subgroups and their encodings, against arkworks, blst and pasta_curves.

mod encodings;
mod oracle;
mod points;
