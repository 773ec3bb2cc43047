-- Example messages outside a skill's package. `version` is the one that a model drafted them for, and empty for an operator's.
CREATE TABLE examples (
    skill TEXT NOT NULL,
    version TEXT NOT NULL,
    place BIGINT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (skill, version, place)
);

-- A model's vectors of the messages that selection is calibrated with, one after another. `texts` is their digest.
CREATE TABLE background_vectors (
    model TEXT NOT NULL,
    texts TEXT NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (model, texts)
);

-- Skills' vectors are now made from other texts, so none of these would be found again.
DELETE FROM vectors;
