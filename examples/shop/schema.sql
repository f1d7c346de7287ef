CREATE TABLE orders (
    id serial PRIMARY KEY,
    item text NOT NULL,
    status text NOT NULL DEFAULT 'pending'
);
