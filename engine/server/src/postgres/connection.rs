//! A connection that has signed in: its loop of messages, and the running of one statement.
//!
//! An error never spoils a transaction, since there is no write to undo. The next statement just runs.

use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, RecordBatch, StringArray};
use ashlar_cube::arrow::compute::concat_batches;
use ashlar_cube::{Error, Session, SqlQuery, Value};
use tokio_util::sync::CancellationToken;

use super::command::Command;
use super::extended::Held;
use super::fault::{BROKEN_PROTOCOL, SHUTTING_DOWN};
use super::pgwire::api::portal::Format;
use super::pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use super::pgwire::messages::startup::{BackendKeyData, ParameterStatus, SecretKey};
use super::rows::Rows;
use super::settings::Settings;
use super::statement::{Query, Statement, split};
use super::wire::{Message, Reply, Wire};
use super::{CancelKey, Fault, Result, catalog};
use crate::server::Shared;
use crate::users::User;

pub struct Connection {
    pub wire: Wire,
    pub user: Arc<User>,
    pub settings: Settings,
    pub held: Held,
    shared: Arc<Shared>,
}

impl Connection {
    pub fn new(wire: Wire, shared: Arc<Shared>, user: Arc<User>, settings: Settings) -> Self {
        Self { wire, user, settings, held: Held::default(), shared }
    }

    pub async fn serve(mut self) {
        let shared = self.shared.clone();
        let key = shared.cancel_keys.issue();
        self.settings.process_id = key.key.0;
        if let Err(fault) = self.converse(&key).await {
            self.wire.close(fault).await;
        }
    }

    async fn converse(&mut self, key: &CancelKey<'_>) -> Result<()> {
        for (name, value) in Settings::fixed() {
            self.wire.queue(Reply::ParameterStatus(ParameterStatus::new(name.into(), value.into()))).await?;
        }
        self.wire.queue(Reply::BackendKeyData(BackendKeyData::new(key.key.0, SecretKey::I32(key.key.1)))).await?;
        loop {
            self.ready().await?;
            let first = self.shared.closing.run_until_cancelled(self.wire.receive()).await;
            let mut message = first.ok_or_else(|| Fault::new(SHUTTING_DOWN, "the server is shutting down"))??;
            // A round is a simple query, or all up to a Sync. After an error, the rest of it is passed over.
            let mut failed = false;
            loop {
                match message {
                    Message::Terminate(_) => return Ok(()),
                    Message::Sync(_) => break,
                    _ if failed => {}
                    message => {
                        let is_simple = matches!(message, Message::Query(_));
                        failed = !self.attempt(message, key).await?;
                        if is_simple {
                            break;
                        }
                    }
                }
                message = self.wire.receive().await?;
            }
        }
    }

    async fn ready(&mut self) -> Result<()> {
        let mut status = TransactionStatus::Transaction;
        if !self.settings.in_transaction() {
            status = TransactionStatus::Idle;
            self.held.close_portals();
        }
        self.wire.send(Reply::ReadyForQuery(ReadyForQuery::new(status))).await
    }

    /// Acts on a message unless it is cancelled, and says whether that went well. Only a fatal fault is returned.
    async fn attempt(&mut self, message: Message, key: &CancelKey<'_>) -> Result<bool> {
        let outcome = tokio::select! {
            outcome = self.act_on(message) => outcome,
            () = key.presented.notified() => Err(Error::Cancelled.into()),
        };
        match outcome {
            Ok(()) => Ok(true),
            Err(fault) if fault.fatal => Err(fault),
            Err(fault) => self.wire.send(fault.into_message()).await.map(|()| false),
        }
    }

    async fn act_on(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Query(query) => self.simple_query(&query.query).await,
            Message::Parse(parse) => self.parse(parse).await,
            Message::Bind(bind) => self.bind(bind).await,
            Message::Describe(describe) => self.describe(describe).await,
            Message::Execute(execute) => self.execute(execute).await,
            Message::Close(close) => self.close(close).await,
            Message::Flush(_) => self.wire.flush().await,
            _ => Err(Fault::new(BROKEN_PROTOCOL, "that message has no place here").fatal()),
        }
    }

    async fn simple_query(&mut self, text: &str) -> Result<()> {
        let statements = split(text)?;
        if statements.is_empty() {
            return self.complete(None, 0).await;
        }
        for statement in &statements {
            let mut count = 0;
            if let Some(batch) = self.run(statement, Vec::new()).await? {
                let mut rows = Rows::new(batch, &Format::UnifiedText)?;
                self.wire.queue(rows.description()).await?;
                count = rows.send(&mut self.wire, usize::MAX).await?;
            }
            self.complete(Some(statement), count).await?;
        }
        Ok(())
    }

    /// Tells the client that a statement is done, or that there was none.
    pub async fn complete(&mut self, statement: Option<&Statement>, rows: usize) -> Result<()> {
        let tag = match statement {
            Some(Statement::Query(_)) => format!("SELECT {rows}"),
            Some(Statement::Command(command)) => command.tag().into(),
            None => return self.wire.queue(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await,
        };
        self.wire.queue(Reply::CommandComplete(CommandComplete::new(tag))).await
    }

    /// Runs a statement, and returns its result if it is of a kind that has one.
    pub async fn run(&mut self, statement: &Statement, params: Vec<Value>) -> Result<Option<RecordBatch>> {
        let query = match statement {
            Statement::Command(command) => return self.obey(command),
            Statement::Query(query) => query.clone(),
        };
        self.shared.postgres.requests.add_one();
        let batch = match query {
            Query::Data(text) => self.work(move |session, _| query_data(&session, &text, params)).await?,
            Query::Catalog(tokens) => {
                let (user, settings) = (self.user.clone(), self.settings.clone());
                self.work(move |_, stop| catalog::query(&user, &settings, &tokens, &params, stop)).await?
            }
        };
        Ok(Some(batch))
    }

    /// Runs a blocking job in this connection's session, for as long as the client is there.
    pub async fn work<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(Session, &CancellationToken) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        tokio::select! {
            outcome = self.shared.work.run(self.settings.session(), job) => outcome?,
            fault = self.wire.broken() => Err(fault),
        }
    }

    fn obey(&mut self, command: &Command) -> Result<Option<RecordBatch>> {
        let mut columns = Vec::new();
        match command {
            Command::Begin(isolation) => self.settings.begin(*isolation),
            Command::End(_) => self.settings.end(),
            Command::Savepoint(_) => {}
            Command::Set { name, value, scope } => self.settings.set(name, value.as_deref(), *scope)?,
            Command::SetIsolation(isolation, scope) => self.settings.set_isolation(*isolation, *scope)?,
            Command::ResetAll => self.settings.reset_all(),
            Command::SetConfig { name, value, scope } => {
                self.settings.set(name, Some(value), *scope)?;
                columns.push(vec![self.settings.show(name)?]);
            }
            Command::Show(name) => columns.push(vec![self.settings.show(name)?]),
            Command::ShowAll => {
                let values = Settings::names().map(|name| self.settings.show(name)).collect::<Result<_>>()?;
                columns = vec![Settings::names().map(String::from).collect(), values];
            }
            Command::Deallocate(name) => self.held.forget(name.as_deref()),
            Command::DiscardAll => {
                self.held.forget(None);
                self.settings.reset_all();
            }
        }
        let columns = columns.into_iter().map(|texts| Arc::new(StringArray::from(texts)) as ArrayRef).collect();
        Ok(command.columns().map(|schema| RecordBatch::try_new(schema, columns)).transpose()?)
    }
}

fn query_data(session: &Session, text: &str, params: Vec<Value>) -> Result<RecordBatch> {
    let named = params.into_iter().zip(1_u32..);
    let cells =
        session.sql(named.fold(SqlQuery::new(text), |query, (value, n)| query.with_param(n.to_string(), value)))?;
    Ok(concat_batches(&cells.schema(), cells.batches())?)
}
