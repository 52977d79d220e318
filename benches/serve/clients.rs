//! A client of either port.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_postgres::{NoTls, Statement};

use crate::{Outcome, PASSWORD};

pub struct Http {
    stream: BufReader<TcpStream>,
    token: &'static str,
}

impl Http {
    pub async fn connect(address: &str, token: &'static str) -> Outcome<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(stream), token })
    }

    /// For answers that are small enough to come in one piece.
    pub async fn ask(&mut self, request: &Value) -> Outcome<Value> {
        let (body, token) = (request.to_string(), self.token);
        let head = "POST /v1/request HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json";
        let request =
            format!("{head}\r\nAuthorization: Bearer {token}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        self.stream.write_all(request.as_bytes()).await?;
        let (mut line, mut length) = (String::new(), 0);
        while self.stream.read_line(&mut line).await? > "\r\n".len() {
            length = line.strip_prefix("content-length:").map_or(Ok(length), |it| it.trim().parse())?;
            line.clear();
        }
        let mut answer = vec![0; length];
        self.stream.read_exact(&mut answer).await?;
        Ok(serde_json::from_slice(&answer)?)
    }
}

/// Sends small queries.
pub enum Reader {
    Http(Http),
    Postgres(tokio_postgres::Client, Statement),
}

impl Reader {
    pub async fn of_postgres(address: &str) -> Outcome<Self> {
        let (client, connection) =
            tokio_postgres::connect(&format!("postgresql://reader:{PASSWORD}@{address}"), NoTls).await?;
        tokio::spawn(connection);
        let text =
            "select store, sum(amount) from cubes.sales where region = $1 and day = $2 group by store order by store";
        let statement = client.prepare(text).await?;
        Ok(Self::Postgres(client, statement))
    }

    /// Each store of the region, with its revenue on that day.
    pub async fn stores(&mut self, region: i64, day: i64) -> Outcome<Vec<(i64, i64)>> {
        match self {
            Self::Http(http) => {
                let (filter, params) = ("region = $region and day = $day", json!({"region": region, "day": day}));
                let query =
                    json!({"op": "query", "by": ["store"], "measures": ["revenue"], "where": filter, "params": params});
                let mut answer = http.ask(&query).await?;
                let rows: Vec<[i64; 3]> =
                    serde_json::from_value(answer["rows"].take()).map_err(|_| answer.to_string())?;
                Ok(rows.into_iter().map(|[_, store, revenue]| (store, revenue)).collect())
            }
            Self::Postgres(client, statement) => {
                let rows = client.query(&*statement, &[&region, &day]).await?;
                Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
            }
        }
    }
}
