//! The workload's requests, as MongoDB commands.

use std::time::Duration;

use futures::TryStreamExt;
use mongodb::bson::{Document, RawDocumentBuf, doc};
use mongodb::error::{Error, ErrorKind, Result};
use mongodb::options::{ClientOptions, FindOneOptions, FindOptions};
use mongodb::{Client, Collection};

use crate::error::ConnectError;
use crate::workload::Server;

/// A wrong address should be reported soon, while a run must outlast an election.
const FIRST_CONTACT: Duration = Duration::from_secs(10);

/// One operation with its keys and data, made before its clock starts.
pub(crate) enum Request {
    Read(Lookup),
    Update { key: String, values: Document },
    Insert(Vec<Document>),
    Scan { from: Lookup, length: u64 },
    ReadModifyWrite { read: Lookup, values: Document },
}

pub(crate) struct Lookup {
    pub(crate) key: String,
    pub(crate) projection: Option<Document>,
}

pub(crate) struct Table {
    writes: Collection<Document>,
    /// Replies stay as bytes: decoding them would add the client's time to the server's.
    reads: Collection<RawDocumentBuf>,
    upsert: bool,
}

impl Table {
    pub(crate) async fn connect(
        server: &Server,
        threads: u32,
    ) -> std::result::Result<Self, ConnectError> {
        let options = options(server, threads).await?;
        let hosts: Vec<_> = options.hosts.iter().map(ToString::to_string).collect();
        let unusable = |error: Error| ConnectError::Server {
            hosts: hosts.join(","),
            cause: error.kind.to_string(),
        };
        // A URL that ends in /admin only says where the user is kept.
        let in_url = options
            .default_database
            .clone()
            .filter(|name| name != "admin");
        let database = server.database.clone().or(in_url);

        let mut probe = options.clone();
        probe.server_selection_timeout.get_or_insert(FIRST_CONTACT);
        let probe = Client::with_options(probe).map_err(unusable)?;
        ping(&probe).await.map_err(unusable)?;

        // Opening connections is not part of the measurement.
        let client = Client::with_options(options).map_err(unusable)?;
        let pings = (0..threads).map(|_| ping(&client));
        futures::future::try_join_all(pings)
            .await
            .map_err(unusable)?;

        let database = client.database(database.as_deref().unwrap_or("ycsb"));
        Ok(Self {
            writes: database.collection(&server.collection),
            reads: database.collection(&server.collection),
            upsert: server.upsert,
        })
    }

    /// Whether the request found its record.
    pub(crate) async fn send(&self, request: Request) -> Result<bool> {
        match request {
            Request::Read(lookup) => self.read(lookup).await,
            Request::Update { key, values } => self.update(key, values).await,
            Request::Insert(records) => self.insert(records).await.map(|()| true),
            Request::Scan { from, length } => self.scan(from, length).await,
            Request::ReadModifyWrite { read, values } => {
                let key = read.key.clone();
                Ok(self.read(read).await? && self.update(key, values).await?)
            }
        }
    }

    async fn read(&self, Lookup { key, projection }: Lookup) -> Result<bool> {
        let options = FindOneOptions::builder().projection(projection).build();
        let found = self.reads.find_one(doc! {"_id": key}).with_options(options);
        Ok(found.await?.is_some())
    }

    async fn update(&self, key: String, values: Document) -> Result<bool> {
        let update = self
            .writes
            .update_one(doc! {"_id": key}, doc! {"$set": values});
        Ok(update.await?.matched_count > 0)
    }

    async fn insert(&self, records: Vec<Document>) -> Result<()> {
        if !self.upsert {
            return self.writes.insert_many(records).await.map(drop);
        }
        for record in records {
            let key = doc! {"_id": record.get("_id")};
            self.writes.replace_one(key, record).upsert(true).await?;
        }
        Ok(())
    }

    async fn scan(&self, from: Lookup, length: u64) -> Result<bool> {
        let options = FindOptions::builder()
            .projection(from.projection)
            .sort(doc! {"_id": 1})
            .limit(length.cast_signed())
            .build();
        let find = self.reads.find(doc! {"_id": {"$gte": from.key}});
        let records = find.with_options(options).await?;
        records.try_fold(false, async |_, _| Ok(true)).await
    }
}

async fn options(
    server: &Server,
    threads: u32,
) -> std::result::Result<ClientOptions, ConnectError> {
    // MongoDB's own fork of YCSB takes addresses without a scheme.
    let scheme = if server.url.contains("://") {
        ""
    } else {
        "mongodb://"
    };
    let parsed = ClientOptions::parse(format!("{scheme}{}", server.url)).await;
    let mut options = parsed.map_err(|error| match *error.kind {
        ErrorKind::DnsResolve { message, .. } => ConnectError::Server {
            hosts: "its SRV name".to_owned(),
            cause: message,
        },
        kind => ConnectError::Url(kind.to_string()),
    })?;
    options
        .max_pool_size
        .get_or_insert(threads.max(options.min_pool_size.unwrap_or(0)));
    options
        .app_name
        .get_or_insert_with(|| "perflane load".to_owned());
    if let Some(concern) = &server.write_concern {
        options.write_concern = Some(concern.clone());
    }
    if let Some(preference) = &server.read_preference {
        options.selection_criteria = Some(preference.clone().into());
    }
    Ok(options)
}

async fn ping(client: &Client) -> Result<Document> {
    client.database("admin").run_command(doc! {"ping": 1}).await
}
