//! The few pieces of SQL that differ between the databases.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Sqlite,
}

impl Dialect {
    /// SQLite takes its one write lock at once, which stands in for every row lock.
    pub fn begin(self) -> &'static str {
        self.pick("BEGIN", "BEGIN IMMEDIATE")
    }

    /// What an `INSERT` takes its rows from. Only PostgreSQL is handed several, in a table.
    pub fn row_of(self, cells: &str, from: &str) -> String {
        match self {
            Dialect::Postgres => format!("SELECT {cells} {from}"),
            Dialect::Sqlite => format!("VALUES ({cells})"),
        }
    }

    pub fn for_update(self) -> &'static str {
        self.pick("FOR UPDATE", "")
    }

    /// Follows a column: it is among the rows of `select` that nobody else is taking.
    pub fn among_unlocked(self, select: &str) -> String {
        match self {
            Dialect::Postgres => format!("= ANY(ARRAY({select} FOR UPDATE SKIP LOCKED))"),
            Dialect::Sqlite => format!("IN ({select})"),
        }
    }

    /// Follows a column: it is in the list that `parameter` holds.
    pub fn in_list(self, parameter: &str) -> String {
        match self {
            Dialect::Postgres => format!("= ANY({parameter})"),
            Dialect::Sqlite => format!("IN (SELECT value FROM json_each({parameter}))"),
        }
    }

    /// Follows a column: it equals `value`. PostgreSQL can serve this form only by probing an index
    /// on the column, so a plan made while the table was small stays good when it is large.
    pub fn probes_for(self, value: &str) -> String {
        match self {
            Dialect::Postgres => format!("= ANY(ARRAY[{value}])"),
            Dialect::Sqlite => format!("= {value}"),
        }
    }

    fn pick(self, postgres: &'static str, sqlite: &'static str) -> &'static str {
        match self {
            Dialect::Postgres => postgres,
            Dialect::Sqlite => sqlite,
        }
    }
}
