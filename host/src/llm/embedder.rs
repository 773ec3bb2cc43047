//! What turns texts into vectors.

/// Turns texts into vectors that are near each other when the texts mean alike.
///
/// Implement it with [`async_trait`](macro@crate::async_trait).
#[async_trait::async_trait]
pub trait Embedder: Send + Sync + 'static {
    /// Names the model. Skills' vectors are cached under it, so it must change if they would.
    fn name(&self) -> &str;

    /// One vector for each text, all of one length. If it fails, selection goes by words alone.
    async fn embed(
        &self,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>, Box<dyn std::error::Error + Send + Sync>>;

    /// The same for a skill's description and instructions, where [`embed`](Self::embed) gets messages and examples.
    /// Implement it for a model that tells documents from queries.
    async fn embed_documents(
        &self,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>, Box<dyn std::error::Error + Send + Sync>> {
        self.embed(texts).await
    }
}
