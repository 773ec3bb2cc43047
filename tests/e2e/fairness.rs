//! No neighbour takes more than a share.
