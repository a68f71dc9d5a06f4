//! Catalogs, their graph, the transaction and its report.
